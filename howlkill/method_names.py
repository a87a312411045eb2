"""The names of the NMF methods, apart from their code so that `--help` need not import NumPy."""

CAUCHY_METHOD_NAMES = ("cauchy", "cauchy-mm", "cauchy-me", "cauchy-naive")
METHOD_NAMES = ("euclidean", "kl", "is", "l1", "dirichlet", "dirichlet-extended", *CAUCHY_METHOD_NAMES, "student-t")
