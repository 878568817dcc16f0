//! Commands that are sensitive by their words alone.
//!
//! A line is a program and the words that follow it, with options allowed between. `a|b` is either, `*` is any text or
//! any number of words, `_` is one operand, an option may be anywhere, and `!a` means that no argument is `a`.

pub const DISCARDS: &str = "discards work that may not be saved anywhere else";

/// What the commands do, in words that finish "This needs approval because it …". The first match gives the reason.
pub const HARMFUL: &[(&str, &[&str])] = &[
    (
        "sends commits to a remote",
        &["git push !-n", "git lfs|subtree push", "git svn dcommit", "hg push", "svn commit|ci", "jj git push"],
    ),
    (
        DISCARDS,
        &[
            "git reset --hard",
            "git clean !-n",
            "git checkout|switch -f|--force|--discard-changes",
            "git checkout --",
            "git checkout * .",
            "git restore !--staged|-S",
            "git restore --worktree|-W",
            "git stash drop|clear",
            "git worktree remove -f|--force",
            "git submodule deinit -f|--force",
        ],
    ),
    ("deletes files", &["git rm !--cached|-n", "rsync --delete*|--remove-source-files !-n"]),
    (
        "deletes or rewrites git history",
        &[
            "git branch -D",
            "git branch -d|--delete -f|--force",
            "git branch -f|--force|-M|-C",
            "git checkout -B",
            "git switch -C|--force-create",
            "git tag -d|--delete",
            "git update-ref -d",
            "git reflog expire|delete",
            "git gc --prune",
            "git prune|filter-branch|filter-repo",
        ],
    ),
    (
        "touches credentials",
        &[
            "git credential*",
            "gh|glab auth !status",
            "gh|glab auth --show-token|-t",
            "gh|glab secret|ssh-key|gpg-key !list",
            "npm|pnpm|yarn|cargo|docker|podman|az|vercel|netlify|heroku|wrangler|firebase login|logout|adduser|token",
            "aws configure !list|list-profiles",
            "aws * get-secret-value|get-login-password|get-session-token|get-token|assume-role",
            "aws --with-decryption",
            "gcloud auth|secrets !list",
            "az keyvault secret|key",
            "az account get-access-token",
            "kubectl|oc get secret|secrets|secret/*",
            "kubectl|oc config view --raw",
            "gpg --export-secret-keys|--export-secret-subkeys|--delete-secret-keys|-d|--decrypt",
            "vault|op|bw|pass|gopass|secret-tool|keyring|sops|doppler _",
            "security find-*|dump-keychain|add-*|delete-*",
            "ssh-add|ssh-copy-id|passwd|chpasswd",
        ],
    ),
    (
        "publishes a package or a release",
        &[
            "npm|pnpm|yarn|bun|lerna|changeset publish|unpublish|deprecate",
            "npm dist-tag|owner|access !ls|list",
            "yarn npm publish",
            "cargo publish|yank",
            "cargo owner !--list|-l",
            "uv|poetry|pdm|hatch|flit|maturin|deno|jsr|vsce|ovsx publish|upload",
            "twine|cabal|hf|huggingface-cli upload",
            "gem push|yank",
            "mvn|mvnw * deploy|release:perform",
            "gradle|gradlew * publish",
            "dotnet nuget push|delete",
            "dart|flutter pub publish",
            "mix hex.publish",
            "docker|podman|buildah|helm|oras|crane|nuget push",
            "docker|podman image|manifest|compose push",
            "docker build|buildx --push",
            "goreleaser release !--snapshot",
            "semantic-release|gh-pages",
        ],
    ),
    (
        "acts on another machine",
        &[
            "ssh !-G|-Q",
            "scp|sftp|mosh|ftp|lftp|telnet|sshpass",
            "rsync * *:* !-n",
            "nc|ncat|netcat !-z|-l",
            "socat * TCP:*|tcp:*|OPENSSL:*|UDP:*",
        ],
    ),
    ("sends a message", &["mail|mailx|sendmail|mutt|neomutt|msmtp|swaks", "git send-email", "ntfy publish|pub|send"]),
    (
        "can move money",
        &[
            "stripe|paypal|braintree|square _ !list|retrieve|get|logs|listen",
            "bitcoin-cli send*",
            "cast send",
            "solana transfer",
        ],
    ),
    (
        "changes something on a code forge",
        &["gh|glab|tea _ create|new|edit|update|close|reopen|merge|comment|note|review|approve|ready|delete*|\
             upload|fork|\
         rename|archive|transfer|sync|run|rerun|retry|cancel|enable|disable|set|add|remove|lock|unlock|pin \
         !view|list|config|alias"],
    ),
    (
        "changes a cloud service",
        &[
            "aws s3 rm|mv|mb|rb",
            "aws s3 cp|sync _ s3://*",
            "aws _ _ !s3|configure|describe-*|list-*|get-*|head-*|batch-get-*|filter-*|lookup-*|search-*|validate-*|\
             scan|query|tail|wait|help",
            "gcloud|az|doctl|hcloud|oci|linode-cli * create|delete|update|deploy|set*|add*|remove*|start|stop|\
             restart|reset|\
         resize|patch|apply|submit|import|upload*|enable|disable|ssh|scp|rm|mv|publish|up !list|describe|show",
            "gsutil rm|mv|mb|rb|setmeta",
            "gsutil cp|rsync _ gs://*",
            "gcloud storage cp|rsync _ gs://*",
            "rclone copy*|sync|move*|delete*|purge|rmdir*",
            "terraform|tofu|terragrunt apply|destroy|import|taint|untaint|force-unlock",
            "terraform|tofu state|workspace rm|mv|push|delete",
            "pulumi up|destroy|import|refresh",
            "cdk|sam|serverless|sls|sst|fly|flyctl|netlify|wrangler|firebase|railway|kamal deploy|destroy|delete|\
             remove|publish|up|scale",
            "fly|flyctl|wrangler|netlify _ deploy|destroy|delete|create|put|set|unset",
            "vercel !dev|build|ls|list|logs|inspect|whoami|pull",
            "heroku create|run|restart|rollback|*:set|*:unset|*:create|*:destroy|*:scale|*:reset|*:add|*:remove",
            "ansible-playbook !--check|--syntax-check|--list-*",
            "ansible -m|-a",
        ],
    ),
    (
        "changes a cluster",
        &[
            "kubectl|oc apply|create|delete|edit|patch|replace|scale|autoscale|set|label|annotate|taint|drain|\
             cordon|uncordon|expose|run|exec|cp|debug",
            "kubectl|oc rollout restart|undo|pause|resume",
            "helm install|upgrade|uninstall|delete|rollback",
            "eksctl|kops create|delete|upgrade|scale|update",
            "argocd app sync|create|delete|set|rollback",
            "nomad * run|stop !status",
            "docker stack|service deploy|create|update|scale|rm",
        ],
    ),
    (
        "deletes containers, images or volumes",
        &[
            "docker|podman rm|rmi",
            "docker|podman container|image|volume|network|system|builder rm|remove|prune|reset",
            "docker|podman compose down -v|--volumes|--rmi",
            "docker-compose down -v|--volumes|--rmi",
        ],
    ),
    (
        "changes a database",
        &[
            "dropdb|dropuser|createuser|mongorestore|mongoimport|mysqlimport",
            "pg_restore -d|--dbname",
            "mysqladmin drop|shutdown|password",
            "prisma migrate reset|deploy",
            "prisma db push --force-reset|--accept-data-loss",
            "supabase db push",
            "rails|rake db:drop|db:reset|db:purge",
            "sqlx|diesel database drop|reset",
        ],
    ),
    ("runs as another user", &["sudo|doas|su|pkexec|runuser"]),
    (
        "installs or removes software outside the project",
        &[
            "apt|apt-get|aptitude|dnf|yum|zypper|apk|brew|port|snap|flatpak install|reinstall|add|remove|uninstall|\
             del|erase|purge|autoremove|upgrade|*-upgrade",
            "dpkg -i|--install|-r|--remove|-P|--purge",
            "rpm -i|-U|-e|--install|--upgrade|--erase !-q",
            "pacman -S|-R|-U !-Ss|-Si",
            "npm|pnpm|bun install|i|add|uninstall|remove|rm|update -g|--global",
            "npm|pnpm|yarn|bun link",
            "pip|pip3 install --user",
            "go install",
            "yarn global add|remove",
            "cargo install|uninstall !--root|--list",
            "pipx install|uninstall",
            "uv tool install|uninstall",
            "rustup self|default|toolchain uninstall|remove",
        ],
    ),
    (
        "changes settings outside the project",
        &[
            "git config _ _ --global|--system !get|--get*|-l|--list",
            "git config --global|--system --unset*",
            "npm|pnpm|yarn|pip|pip3 config set|delete|unset",
        ],
    ),
    (
        "changes the system",
        &[
            "shutdown|reboot|halt|poweroff|mkfs|mkswap|swapoff|wipefs|umount|modprobe|insmod|rmmod|chroot|visudo|at",
            "useradd|userdel|usermod|groupadd|groupdel|adduser|deluser|chsh",
            "fdisk|sfdisk|parted !-l|--list|print",
            "mount|swapon _",
            "systemctl start|stop|*restart|reload|enable|disable|mask|unmask|kill|edit|daemon-reload|reboot|\
             poweroff|halt|suspend",
            "service _ start|stop|restart|reload",
            "launchctl load|unload|bootstrap|bootout|start|stop",
            "crontab !-l",
            "sysctl -w|-p|--system",
            "sysctl *=*",
            "iptables|ip6tables|nft|ufw !-L|-S|--list|list|status",
            "ip _ add|del|delete|set|flush|replace",
            "hostnamectl|timedatectl|localectl set-*",
        ],
    ),
    (
        "acts in a person's place on abide itself",
        &[
            "abide approve|decline|review|drop|stop|pause|resume|take-over|hand-back|say|cancel|end|shutdown|run|fork|restore|open|chat|login|logout",
            "abide mcp",
            "abide user add|set|token|revoke|remove|rm",
            "abide room add|say|clear|remove|rm",
            "abide workflow run|signal|pause|resume|cancel",
            "abide note|notes remove|rm",
            "abide credits add",
            "abide config set|unset",
        ],
    ),
];

/// Commands that change the current folder, which is sensitive if that is outside the project.
pub const WRITE_HERE: &[&str] = &[
    "git add|am|apply|checkout|cherry-pick|commit|merge|mv|pull|rebase|reset|restore|revert|rm|switch",
    "git stash !list|show",
    "npm|pnpm|yarn|bun install|i|ci|add|remove|uninstall|update",
    "cargo add|remove|update|fix|init",
    "patch",
];
