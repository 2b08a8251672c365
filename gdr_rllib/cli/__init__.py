"""The `gdr` command: arguments, progress and messages."""
