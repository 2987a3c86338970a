"""One Processing algorithm per file: parameters, help and styling, and no science."""
