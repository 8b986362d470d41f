"""Methods that need labels. Only those that train with scikit-learn need the extra `learn`."""
