"""From raw readings and geometry to layers on a grid."""
