"""Read a CPython's frames and synchronisation objects from its memory, without stopping it.

Every object is known by its address in the watched process, and the address 0 means "not there".
The program may run while it is read, so any read can raise `Unreadable`. A caller catches that
around the smallest thing that it can do without.

The modules build on each other in this order:

- `memory`, `layout`, `fields` and `locate` find the interpreter and say where its fields lie.
- `objects`, `code`, `bytecode`, `interpreter` and `referents` decode objects, frames and threads.
- `program` adds which code is the user's, and `shapes` copies locks, queues and futures.
- `reader` fills in a snapshot's Process, with the stacks that `frames` builds.
- `readings` reduces an actor's variables to digests, by which progress is judged.
- `reach` finds what a live actor could ever touch, for the proof.
"""
