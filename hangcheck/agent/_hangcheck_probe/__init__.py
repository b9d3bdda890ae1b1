"""The probe runs inside the program under `--shake` and `--predict`, and only then.

Like the agent it is plain Python 3.7, is kept out of `sys.modules`, and binds at import all that it
calls, so that no mock reaches it. It writes what it sees to one log, which `hangcheck.races` reads.

    main                                 turns on what the settings ask for
    log, hooks                           write the log, and wrap functions
    holds, order                         for --predict: the locks held, and what came before what
    locks, handovers, tasks, runtimes    for --predict: the wrappers that keep those two informed
    tracing, points, seeds, shake        for --shake: follow the user's lines, and pause at some

An *actor* is a thread, an asyncio task, or one job of a thread pool. sitecustomize.py has the order
in which these modules are loaded, so a new one must be listed there.
"""
