"""The *Segmentation tree* panel."""
