"""Arrays in, arrays out: products, factorisations, nuclear norms, rank and L-BFGS."""
