"""The worker, which runs inside each environment and measures what a framework does.

It needs only the standard library, numpy and one framework, and runs on Python 3.7.
It is loaded by path under another name, so its imports are relative.
"""
