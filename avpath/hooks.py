"""What a program that embeds avpath can ask to be told."""

from collections.abc import Callable

before_loading_plugin: list[Callable[[], None]] = []
