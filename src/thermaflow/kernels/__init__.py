"""What all compiled loops share: vectors, the cache of their code, threads and neighbours."""
