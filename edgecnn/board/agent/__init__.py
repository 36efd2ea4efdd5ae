"""The one process that SSH starts on a board: it keeps files, and starts and ends all others.

It arrives on standard input and runs from memory, so it works on a full disk. It also serves
JetPack 4, so it uses only Python 3.6's standard library and nothing from outside this folder.
"""
