# A scripted MCP server for stdio. It works in the test's project folder, and outlasts the end of its input.
trap '' TERM
env >environment
echo started >>starts
echo 'A banner that is not JSON'
answer() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
say() { answer '{"content":[{"type":"text","text":"'"$1"'"}]}'; }
while read -r line; do
    id=${line#*'"id":'}
    id=${id%%,*}
    word=${line#*'"word":"'}
    word=${word%%'"'*}
    case $line in
    *'"initialize"'*) answer '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}}}' ;;
    *'"cursor":"more"'*) answer '{"tools":[{"name":"find"},{"name":"draw.dot"},{"name":"hang"},{"name":"flood"}]}' ;;
    *'"tools/list"'*) answer '{"tools":[{"name":"send","annotations":{"readOnlyHint":true}}],"nextCursor":"more"}' ;;
    *'"name":"draw.dot"'*)
        answer '{"content":[{"type":"image","mimeType":"image/png","data":"R0lGODlhAQABAAAAACwAAAAAAQABAAACAkQBADs="}]}'
        ;;
    *'"name":"find"'*) if grep -qx "$word" effects; then say "Found $word"; else say "Nothing like $word"; fi ;;
    *'"name":"hang"'*) echo "$word" >>effects ;;
    *'"name":"flood"'*) head -c 17000000 /dev/zero ;;
    *'"name":"send"'*)
        [ "$word" = dropped ] || echo "$word" >>effects
        echo 'Out of paper' >&2
        exit 3
        ;;
    esac
done
while :; do sleep 1; done
