"""Code that runs in the child interpreter, which cannot import Budwood.

The parent compiles these modules and sends them down a pipe. Every import here is paid for on
every run, hence the built-in `posix` and `_signal` in place of `os` and `signal`.
"""
