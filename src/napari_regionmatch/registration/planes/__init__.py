"""Where a single plane lies in a stack."""
