import inspect


def plugins() -> None:
    """List the installed steps, connectors and engines."""
    from refold.errors import PipelineError
    from refold.plugins import registry

    for kind in registry.KINDS:
        print(kind)
        for name, point in registry.installed(kind).items():
            try:
                about = (inspect.getdoc(registry.load(kind, name)) or "").partition("\n\n")[0]
            except PipelineError as error:
                about = str(error)
            package = point.dist.name if point.dist else "refold"
            first_sentence = " ".join(about.split()).partition(". ")[0].removesuffix(".")
            print(f"  {name:<16}{first_sentence}" + (f" ({package})" if package != "refold" else ""))
