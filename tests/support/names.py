"""Names in a guest that is only a front end."""
from scapy.layers.dns import DNS, DNSQR, DNSRR
from scapy.layers.l2 import Ether

from support.guest_tcp import Connection
from support.packets import GATEWAY, udp_record


def address_of(guest, name):
    """None if the name is refused."""
    guest.send(udp_record(GATEWAY, 53, bytes(DNS(qd=DNSQR(qname=name)))))
    while DNS not in (packet := Ether(guest.receive()[12:])):
        pass
    return packet[DNSRR].rdata if packet[DNS].ancount else None


def dial(guest, name, port, guest_port=40000):
    return Connection(guest, port, address_of(guest, name), guest_port)
