"""A property of the networks, predicted from their distances."""
