"""`handful label`: a page on this computer for labelling a project. It does without BentoML."""
