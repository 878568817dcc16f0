# Saves one git folder's uncommitted work on a new branch. It runs in the job's sandbox, under bash or plain sh.
#
# Arguments: the folder, the branch's name without a number, the trailer that marks this pause in this folder,
# `write` or `list`, and the Unix time of the job's first command, if any; then pathspecs.
# Paths arrive with octal escapes, since they need not be UTF-8.
# Lines that begin with `@` are the report. Any other line is a complaint.
set -eu

# The dot keeps a line end at the end of a name.
decoded=$(printf '%b.' "$1")
folder=${decoded%.} stem=$2 trailer=$3 mode=$4 began=$5
shift 5
for pathspec; do
  shift
  decoded=$(printf '%b.' "$pathspec")
  set -- "$@" "${decoded%.}"
done

PATH=$PATH:/usr/local/bin:/usr/bin:/bin
cd "$folder"
# The agent's settings may pass on a variable that names another repository or index.
unset GIT_DIR GIT_WORK_TREE GIT_COMMON_DIR GIT_INDEX_FILE GIT_NAMESPACE GIT_LITERAL_PATHSPECS
export LC_ALL=C GIT_OPTIONAL_LOCKS=0 GIT_NO_LAZY_FETCH=1 GIT_CEILING_DIRECTORIES="${folder%/*}"
export GIT_AUTHOR_NAME=abide GIT_AUTHOR_EMAIL=abide@localhost GIT_COMMITTER_NAME=abide GIT_COMMITTER_EMAIL=abide@localhost

# A reboot may follow the pause, so objects and the branch are synced.
git() {
  command git -c core.hooksPath=/dev/null -c core.fsmonitor=false -c core.splitIndex=false -c core.safecrlf=false \
    -c core.logAllRefUpdates=false -c core.fsync=objects,reference -c core.fsyncMethod=batch "$@"
}

index=$(git rev-parse --git-path index)
head=$(git rev-parse --quiet --verify 'HEAD^{commit}') || head=
# Other jobs' worktrees share the branches. This job's own is its HEAD.
unpushed() {
  git rev-list "$@" ${began:+"--max-age=$began"} $head --exclude='abide/wip/*' --exclude='abide/job/*' --branches --not --remotes --
}
# Without a remote the whole history would be listed, so there only what was made since the job began is.
remote=$(git remote; git for-each-ref --count=1 refs/remotes)
[ -z "$remote" ] || began=
if [ -n "$remote$began" ]; then
  echo "@unpushed-count $(unpushed --count)"
  unpushed --oneline --max-count=5 | sed 's/^/@unpushed /'
fi

highest=0
for ref in $(git for-each-ref --format='%(refname)' "refs/heads/$stem" "refs/heads/$stem-*"); do
  if git cat-file commit "$ref" | grep -qxF "$trailer"; then
    echo "@branch ${ref#refs/heads/}"
    exit
  fi
  number=${ref#"refs/heads/$stem"}
  number=${number#-}
  case $number in
    '' | /*) number=1 ;;
    0* | *[!0-9]* | ??????????*) number=0 ;;
  esac
  [ "$number" -le "$highest" ] || highest=$number
done
branch=$stem
[ "$highest" = 0 ] || branch=$stem-$((highest + 1))

# A repository inside this one is listed with a closing slash, and is saved by itself.
status=$(git status --porcelain --no-renames --untracked-files=all --ignore-submodules=dirty -- "$@")
if ! printf '%s' "$status" | grep -qvE '^\?\? .*/"?$'; then
  echo @clean
  exit
fi
if [ "$mode" = list ]; then
  echo @changed
  exit
fi
for name in abide abide/wip; do
  if git show-ref --quiet --verify "refs/heads/$name"; then
    echo "@in-the-way $name"
    exit
  fi
done

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 143' TERM
# A copy knows which files are unchanged, and which are left out by a sparse checkout. Git compares with its time.
[ ! -e "$index" ] || cp -p "$index" "$scratch/index"
export GIT_INDEX_FILE="$scratch/index"
git ls-files -z -- "$@" >"$scratch/paths"
[ ! -s "$scratch/paths" ] || git add --update -- "$@"
# `git add` would fail on a repository inside this one that has no commit. This passes over all of them.
git ls-files -z --others --exclude-standard -- "$@" >"$scratch/paths"
git update-index --add --remove --replace -z --stdin <"$scratch/paths"
tree=$(git write-tree)
commit=$(git commit-tree --no-gpg-sign ${head:+-p "$head"} -m "Save the work of paused job $ABIDE_JOB" -m "$trailer" "$tree")
# The empty old value makes it fail if the branch exists.
git update-ref --no-deref "refs/heads/$branch" "$commit" ''
echo "@branch $branch"
