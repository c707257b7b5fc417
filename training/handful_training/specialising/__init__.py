"""`handful-train specialise`: from an archive of labelled images to a bundle for their domain."""
