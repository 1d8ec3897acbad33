from support.files import local_file


def write_batches(options, path, schema, batches, existing=None):
    writer = options.bind(schema)
    with path.open("wb") as stream:
        file = writer.start(stream, existing and local_file(existing))
        for batch in batches:
            file.write(writer.encode(batch, fast=False))
        file.finish()
    return path
