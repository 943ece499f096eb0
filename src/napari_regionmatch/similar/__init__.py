"""Todorovic and Ahuja's method for similar objects, and searches for look-alikes."""
