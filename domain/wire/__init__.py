"""Slim, frozen models of the Kubernetes objects that Tenon reads.

Each keeps only the fields that a decision uses, so a pod's environment never enters memory. They are for
reading: writes are patches that name the fields they change.
"""
