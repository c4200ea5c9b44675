"""Every feature, on each kind of process, at three sizes."""
