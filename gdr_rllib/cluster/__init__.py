"""Starting or joining Ray, and what the machines can give."""
