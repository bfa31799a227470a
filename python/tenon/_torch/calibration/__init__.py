"""Finding out on a GPU which plans its libraries follow."""
