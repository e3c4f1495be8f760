"""What the stages share about faults of network links and adapters."""

# The one subject that all nodes' incidents of links pass through, so that a switch's can be made one.
FABRIC = "fabric/links"

LINK_DOWN = "kernel.link-down"
ADAPTER_FAILED = "kernel.adapter-failed"
# How the ids of the catalogue's entries for errors of the transport itself begin.
OF_THE_TRANSPORT = ("rdma.", "ucx.")


def is_about_a_link(entry_id: str | None) -> bool:
    """Whether that entry of the catalogue is one of links.toml."""
    return bool(entry_id and entry_id.startswith(("kernel.link-", "kernel.adapter-")))
