"""A result in the viewer: its layers, its selection and the views of it."""
