"""Where tiles are computed: on this machine's threads, on a Dask cluster, or on a torch device."""
