"""SIMD, sparse matrices and top-N search. Knows no Spark and no rule of the product."""
