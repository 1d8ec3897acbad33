"""Avro container files. docs/formats/avro.md describes the format's behaviour and how the modules fit."""
