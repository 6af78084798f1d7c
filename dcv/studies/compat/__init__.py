"""What scikit-learn does around its fits, for the drop-ins and for nested searches."""
