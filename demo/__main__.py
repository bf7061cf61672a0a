import shutil
from pathlib import Path

from demo import dbt_story, story
from demo.console import say
from tests.support.postgres import find_programs

folder = Path(__file__).parents[1] / ".demo"
shutil.rmtree(folder, ignore_errors=True)
if find_programs():
    dbt_story.tell(folder / "dbt")
else:
    say("The part on dbt needs PostgreSQL's server, and is left out. To see it: apt-get install postgresql")
story.tell(folder)
