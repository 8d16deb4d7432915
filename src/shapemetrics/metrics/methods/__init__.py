"""How metrics are computed: the parts from which each public metric builds its `Method`."""
