# Runs before a package is removed. A profile that the package did not put in place stays.
profile=/etc/apparmor.d/stockade
if [ "$(readlink "$profile")" = /usr/share/stockade/apparmor-profile ]; then
    # It fails if the profile is not loaded.
    apparmor_parser --remove "$profile" > /dev/null 2>&1
    rm -f "$profile"
fi
exit 0
