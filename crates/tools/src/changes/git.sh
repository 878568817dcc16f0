# The start of each script here. They run in the job's sandbox, under bash or plain sh, in the repository's top folder.
# On success the output is the result, and on failure it is the cause.
set -eu
PATH=$PATH:/usr/local/bin:/usr/bin:/bin
# The agent's settings may pass on a variable that names another repository or index.
unset GIT_DIR GIT_WORK_TREE GIT_COMMON_DIR GIT_INDEX_FILE GIT_NAMESPACE GIT_LITERAL_PATHSPECS GIT_DIFF_OPTS
export LC_ALL=C GIT_OPTIONAL_LOCKS=0 GIT_NO_LAZY_FETCH=1 GIT_CEILING_DIRECTORIES="${PWD%/*}"

scratch=$(mktemp -d)
exec 2>"$scratch/complaints"
trap '[ $? = 0 ] || tail -c 1000 "$scratch/complaints"; rm -rf "$scratch"' EXIT
trap 'exit 143' TERM

git() {
  command git -c core.hooksPath=/dev/null -c core.fsmonitor=false -c core.splitIndex=false -c core.safecrlf=false \
    -c core.fsync=objects,reference -c core.fsyncMethod=batch "$@"
}

fail() {
  echo "$1" >&2
  exit 1
}

# Prints the tree of the files as they are now. Arguments: an earlier tree or nothing, then pathspecs.
snapshot() (
  earlier=$1
  shift
  index=$(git rev-parse --git-path index)
  # A copy knows which files are unchanged, and which are left out by a sparse checkout. Git compares with its time.
  [ ! -e "$index" ] || cp -p "$index" "$scratch/index" || exit
  export GIT_INDEX_FILE="$scratch/index"
  # A conflict outside the pathspecs would keep the tree from being written.
  git diff-files -z --name-only --diff-filter=U >"$scratch/paths" || exit
  git update-index --add --remove -z --stdin <"$scratch/paths" || exit
  git ls-files -z -- "$@" >"$scratch/paths" || exit
  [ ! -s "$scratch/paths" ] || git add --update -- "$@" || exit
  # `git add` would fail on a repository inside this one that has no commit. This passes over all of them.
  git ls-files -z --others --exclude-standard -- "$@" >"$scratch/paths" || exit
  git update-index --add --remove --replace -z --stdin <"$scratch/paths" || exit
  if [ -n "$earlier" ]; then
    # A file that has become ignored was not deleted. This fails, harmlessly, where a folder took a file's place.
    git diff-index --cached -z --name-only --diff-filter=D "$earlier" -- "$@" |
      git update-index --add --remove -z --stdin || :
  fi
  git write-tree
)
