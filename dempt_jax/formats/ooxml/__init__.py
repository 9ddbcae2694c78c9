"""Word and PowerPoint, and what they share: parts, and paragraphs made of runs."""
