import asyncio
import glob
import os
import subprocess
import tempfile
import time

import asyncpg

CURED = "CURED" in os.environ


async def total(pool):
    async with pool.acquire() as connection:
        net = await connection.fetchval("select 100")
        return net + await (connection if CURED else pool).fetchval("select 19")


async def main(home):
    where = {"host": home, "user": "shop", "database": "postgres"}
    async with asyncpg.create_pool(min_size=2, max_size=2, **where) as pool:
        print(await asyncio.gather(*(total(pool) for _ in range(4))))


programs = glob.glob("/usr/lib/postgresql/*/bin")[0]
with tempfile.TemporaryDirectory(dir="/tmp") as home:
    user = {"user": "nobody", "cwd": home} if os.geteuid() == 0 else {}
    os.chmod(home, 0o777)
    setup = [f"{programs}/initdb", "--no-sync", "-U", "shop", "-D", f"{home}/data"]
    subprocess.run(setup, check=True, capture_output=True, **user)
    command = [f"{programs}/postgres", "-D", f"{home}/data", "-k", home, "-h", ""]
    server = subprocess.Popen(command, stderr=subprocess.DEVNULL, **user)
    while subprocess.run([f"{programs}/pg_isready", "-qh", home]).returncode:
        time.sleep(0.1)
    asyncio.run(main(home))
    server.terminate(), server.wait()
