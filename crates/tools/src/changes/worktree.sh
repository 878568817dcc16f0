# Adds a job's worktree, or detaches it from its repository if nothing in it would be lost.
#
# Arguments: `add`, the branch, the worktree and the job's folder in it; or `detach`, the branch and its first commit.
action=$1 branch=$2

case $action in
  add)
    git rev-parse --git-dir >/dev/null
    head=$(git rev-parse --quiet --verify 'HEAD^{commit}') || fail "the repository has no commit yet. Make one first"
    # A crash can have cut an earlier try short. Nothing has worked in what that left.
    git worktree add --quiet --force --force -B "$branch" "$3" "$head" >&2
    mkdir -p "$4"
    echo "$head"
    ;;
  detach)
    data=$(git rev-parse --absolute-git-dir)
    [ -f "$data/gitdir" ] && [ -f "$data/commondir" ] || fail "it has become a repository of its own"
    [ ! -e "$data/locked" ] || fail "it is locked"
    [ ! -e "$data/modules" ] || fail "it has submodules"
    status=$(git status --porcelain --untracked-files=normal --ignored --ignore-submodules=none)
    ! printf '%s' "$status" | grep -qv '^!!' || fail "it has uncommitted changes"
    [ -z "$status" ] || fail "it has ignored files, such as $(printf '%s' "$status" | sed -n '1s/^!! //p')"
    ! git ls-files -v | grep -q '^[a-z]' || fail "git was told to assume that some of its files are unchanged"
    loose=$(git rev-list --max-count=1 HEAD --not --branches --tags --remotes)
    [ -z "$loose" ] || fail "it has commits that are on no branch"
    # With the old value, a branch that has moved is not deleted.
    [ "$(git symbolic-ref --quiet HEAD)" != "refs/heads/$branch" ] || git update-ref -d "refs/heads/$branch" "$3" || :
    ! git show-ref --quiet --verify "refs/heads/$branch" || echo branch
    # `git worktree remove` cannot remove the folder that the sandbox has mounted.
    rm -rf "$data"
    ;;
esac
