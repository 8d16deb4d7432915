"""What acquisition and analysis programs write: one module for each kind of file or folder."""
