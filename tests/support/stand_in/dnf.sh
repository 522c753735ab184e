# dnf in place of apt. /stage/base has the image's own rpm packages.
rm -rf /usr/bin/apt* /usr/bin/dpkg* /var/lib/dpkg
rm -f /usr/lib/python3/dist-packages/dnf-plugins/local.py /usr/lib/python3/dist-packages/dnf-plugins/system_upgrade.py
mkdir -p /etc/dnf/vars /etc/rpm /etc/yum.repos.d /var/lib/rpm
echo 10 >/etc/dnf/vars/releasever
echo '%_dbpath /var/lib/rpm' >/etc/rpm/macros
printf '[main]\ngpgcheck=0\nskip_if_unavailable=0\ntsflags=nodocs\n' >/etc/dnf/dnf.conf
rpm --install --force --excludedocs /stage/base/*.rpm
ldconfig
