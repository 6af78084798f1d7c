"""Worker processes on this machine, which dcv starts by itself."""
