// Uses what .NET keeps in /tmp: a named mutex and a named pipe.
using System.IO.Pipes;

using var mutex = new Mutex(true, @"Global\trial", out var isNew);
Console.WriteLine($"ok mutex {isNew} {Mutex.TryOpenExisting(@"Global\trial", out _)}");
using var server = new NamedPipeServerStream("trial");
var accepted = server.WaitForConnectionAsync();
using var client = new NamedPipeClientStream("trial");
client.Connect();
await accepted;
client.WriteByte(7);
Console.WriteLine($"ok pipe {server.ReadByte()}");
