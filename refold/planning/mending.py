"""Some mistakes come only of what today's data happens to show. The pipeline then settles the schema."""

from refold.planning.blame import settings_of, sources_of
from refold.planning.envelopes import with_envelope_hints
from refold.planning.no_records import with_named_fields
from refold.planning.plan import Plan
from refold.planning.sources import OpenSource, names_above_objects


def mended(plan: Plan) -> Plan:
    """The schemas of `plan` must be final."""
    spared: set[str] = set()
    while (other := _with_records(plan, spared) or _spread(plan, spared)) is not None:
        plan = other
    return with_envelope_hints(with_named_fields(plan))


def _with_records(plan: Plan, spared: set[str]) -> Plan | None:
    """Steps such as `flatten` make columns of an object's keys, and only a record's type lists those.

    `spared` gathers the names of the fields that were made records.
    """
    for found in plan.binding_mistakes:
        settings = settings_of(found, plan.graph)
        for source_id in sources_of(found, plan.graph, plan.sources):
            source = plan.sources[source_id]
            names = {name for name in names_above_objects(source.inferred.schema) if name in settings}
            if (
                names
                and (other := _sparing(source, names | spared)).inferred.schema != source.inferred.schema
            ):
                tried = Plan(plan.graph, {**plan.sources, source_id: other})
                if found.at not in [each.at for each in tried.mistakes]:
                    spared |= names
                    return tried
    return None


def _spread(plan: Plan, spared: set[str]) -> Plan | None:
    """`flatten: .` names no object, and takes a map without a mistake."""
    if plan.spreads <= spared:
        return None
    spared |= plan.spreads
    return Plan(plan.graph, {name: _sparing(source, set(spared)) for name, source in plan.sources.items()})


def _sparing(source: OpenSource, names: set[str]) -> OpenSource:
    reader = source.reader.with_records(names) if names_above_objects(source.inferred.schema) else None
    return OpenSource(reader, reader.infer(full=True)) if reader else source
