"""The *Learn parts* panel."""
