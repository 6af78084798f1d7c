"""Studies that outlive their caller. A task on the cluster drives each."""
