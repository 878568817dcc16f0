# Takes, compares and forgets a job's snapshots. Each is a tree, which a ref keeps from `git gc` and out of the log.
#
# Arguments: what to do, the two trees so far (either may be empty), one further value, then pathspecs.
action=$1 before=$2 after=$3 value=$4
shift 4
refs=refs/abide/$ABIDE_JOB

forget() {
  git update-ref --no-deref -d "$refs/before"
  git update-ref --no-deref -d "$refs/after"
}

case $action in
  begin)
    ! git check-ignore --quiet -- "./$value" || [ -z "$value" ] || fail "the repository around its folder ignores that folder"
    now=$(snapshot "$after" "$@")
    mixed=
    if [ -z "$after" ]; then
      before=$now
    elif [ "$now" != "$after" ]; then
      # The job goes on after an ending. What others changed meanwhile goes into the first snapshot too.
      export GIT_INDEX_FILE="$scratch/first"
      git read-tree "$before"
      git diff-tree -r -p --binary "$after" "$now" -- "$@" >"$scratch/patch"
      if [ ! -s "$scratch/patch" ] || git apply --cached --whitespace=nowarn "$scratch/patch"; then
        before=$(git write-tree)
      else
        mixed=' mixed'
      fi
    fi
    git update-ref --no-deref "$refs/before" "$before"
    echo "$before$mixed"
    ;;
  end)
    after=$(snapshot "$before" "$@")
    if [ "$after" = "$before" ]; then forget; else git update-ref --no-deref "$refs/after" "$after"; fi
    echo "$after"
    ;;
  patch | stat)
    [ -n "$after" ] || after=$(snapshot "$before" "$@")
    form='--patch --binary'
    [ "$action" = patch ] || form='--stat=120 --summary'
    { git diff-tree -r -M --no-ext-diff --no-textconv --no-color $form "$before" "$after" -- "$@" || : >"$scratch/failed"; } |
      head -c "$value" >"$scratch/diff"
    # At the limit git fails only because nobody reads on.
    [ ! -e "$scratch/failed" ] || [ $(($(wc -c <"$scratch/diff"))) = "$value" ] || exit 1
    cat "$scratch/diff"
    ;;
  forget) forget ;;
esac
