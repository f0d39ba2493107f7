"""maggma stores and the queries on them."""
