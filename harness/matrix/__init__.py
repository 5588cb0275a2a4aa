"""From a matrix file, or a bare model, to the list of cells. Nothing runs here."""
