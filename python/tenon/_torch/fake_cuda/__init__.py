"""The `cuda` device that `tenon simulate` gives a script.

A tensor on it is a plain CPU tensor whose storage is marked (`memory`). PyTorch's C++ therefore
treats it as it treats any tensor in `tenon.simulate()`, whatever the build and the machine. A
function mode shows it to Python as a GPU's (`functions`), and turns the GPU's routes and the
interception on for each call that takes it (`state`). The intercepted calls go to `gpu`.
"""
