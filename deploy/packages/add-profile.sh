# Runs after a package is installed or upgraded, and never fails that.
# The profile is put in place only if this AppArmor compiles it: a file that it rejects would fail
# AppArmor's start at each boot. A profile that is there already stays.
packaged=/usr/share/stockade/apparmor-profile
profile=/etc/apparmor.d/stockade
if [ -d /etc/apparmor.d ] && apparmor_parser --skip-kernel-load --skip-cache "$packaged" > /dev/null 2>&1; then
    [ -e "$profile" ] || [ -L "$profile" ] || ln -s "$packaged" "$profile"
    if aa-enabled --quiet 2> /dev/null && ! apparmor_parser --replace --skip-cache "$profile"; then
        echo "stockade: the AppArmor profile was not loaded; see 'stockade doctor'" >&2
    fi
fi
exit 0
