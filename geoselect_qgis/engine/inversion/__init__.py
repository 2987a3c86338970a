"""From survey readings to volumes, on SimPEG."""
