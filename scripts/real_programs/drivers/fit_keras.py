"""Keras's "Simple MNIST convnet", on random images."""

import keras
import numpy
from keras import layers

keras.utils.set_random_seed(0)
images = numpy.random.rand(512, 28, 28, 1).astype("float32")
labels = keras.utils.to_categorical(numpy.random.randint(10, size=512))
model = keras.Sequential(
    [
        keras.Input(shape=(28, 28, 1)),
        layers.Conv2D(32, kernel_size=(3, 3), activation="relu"),
        layers.MaxPooling2D(pool_size=(2, 2)),
        layers.Conv2D(64, kernel_size=(3, 3), activation="relu"),
        layers.MaxPooling2D(pool_size=(2, 2)),
        layers.Flatten(),
        layers.Dropout(0.5),
        layers.Dense(10, activation="softmax"),
    ]
)
model.compile(loss="categorical_crossentropy", optimizer="adam", metrics=["accuracy"])
model.fit(images, labels, batch_size=32, epochs=2, validation_split=0.1)
